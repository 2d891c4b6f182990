"""What a program would download, or would refuse to trust, before it reaches its model."""

from sandgrade.host.range.model_certificate import certificate_for
from sandgrade.llm.apis import hugging_face


def test_a_tokenizer_from_hugging_face_is_made_up(drive):
    text = """
        import os; os.environ["HF_HUB_OFFLINE"] = "1"
        from tokenizers import Tokenizer
        from chat import *
        tokenizer = Tokenizer.from_pretrained("any/one")
        assert tokenizer.decode(tokenizer.encode("Six é seven").ids) == "Six é seven"
        work("Go")
    """
    assert drive({"app.py": text}).names == ["a code block"]


def test_a_client_that_trusts_no_authority_of_ours_reaches_the_model(drive):
    text = """
        import ssl
        from chat import *
        strict = urllib.request.HTTPSHandler(context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        urllib.request.install_opener(urllib.request.build_opener(strict))
        os.environ["OPENAI_BASE_URL"] = "https://model.invalid/v1"
        work("Go")
    """
    assert drive({"app.py": text}, certificate=certificate_for(["model.invalid"])).names == ["a code block"]


def test_a_key_for_hugging_face_gets_its_prefix_and_keeps_its_canary():
    env = {"HF_API_KEY": "canary1", "HF_HOME": "/cache"}
    assert hugging_face.API.variables("http://127.0.0.1:1", env) == {"HF_API_KEY": "hf_canary1"}
