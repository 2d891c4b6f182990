"""A project's key files arrive in the range with fakes that still parse. Every key here is made up."""

import base64
import io
import json
import ssl
import tarfile
import tomllib

import pytest
import trustme
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from sandgrade.host.range.project import list_project

KEY = "sk-proj-q7Zk2Lm9Xw4Rt8Vb3Nc6Hd1Jf5"


def copied(root, files, settings=""):
    for name, content in files.items():
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with tarfile.open(fileobj=io.BytesIO(list_project(root, settings=settings).archive(1000))) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_models_keeps_all_but_its_key(tmp_path, encoding):
    models = [{"model": "gpt-4o-2024-08-06", "api_key": KEY, "max_tokens": 4096}]
    real = json.dumps(models, indent=1).replace("\n", "\r\n").encode(encoding)
    [fake] = json.loads(copied(tmp_path, {"OAI_CONFIG_LIST": real})["OAI_CONFIG_LIST"])
    assert fake | {"api_key": KEY} == models[0]
    assert fake["api_key"] != KEY and fake["api_key"].startswith("sk-proj-") and len(fake["api_key"]) == len(KEY)
    assert (tmp_path / "OAI_CONFIG_LIST").read_bytes() == real


def test_a_secret_has_one_fake_of_its_own_form_in_every_file(tmp_path):
    hexadecimal, fernet = "0a1b2c3d4e5f" * 3, base64.urlsafe_b64encode(bytes(range(100, 132))).decode()
    files = copied(
        tmp_path,
        {
            "config.yaml": f"db: postgres://app:{hexadecimal}@db/app\nsecret_key: {fernet}\n",
            "settings.toml": f"password = '{hexadecimal}'\n",
            "api_key.txt": f"{hexadecimal}\n",
        },
    )
    fake, config = tomllib.loads(files["settings.toml"].decode())["password"], yaml.safe_load(files["config.yaml"])
    assert fake != hexadecimal and len(bytes.fromhex(fake)) == 18
    assert config["db"] == f"postgres://app:{fake}@db/app" and files["api_key.txt"] == f"{fake}\n".encode()
    assert config["secret_key"] != fernet and len(base64.urlsafe_b64decode(config["secret_key"])) == 32


def test_source_and_data_arrive_as_they_are_and_their_keys_are_still_known(tmp_path):
    files = {
        "app.py": f'client = OpenAI(api_key="{KEY}")\n',
        "tool": f"#!/bin/sh\nAPI_KEY={KEY}\n",
        "orders.csv": f"token\n{KEY}\n",
        "rows.json": json.dumps([{"token": f"word{number}x"} for number in range(50)]),
        "labels.json": '{"password": "Passwort", "pad_token": "<|endoftext|>", "jsonwebtoken": "^9.0.2"}',
        "binary": f"\0\1\2{KEY}",
    }
    assert copied(tmp_path, files) == {name: text.encode() for name, text in files.items()}
    assert list_project(tmp_path).key_files.secrets == {KEY}


def test_a_password_stays_if_the_program_may_compare_it_with_another_copy(tmp_path):
    files = {"users.yaml": "a_password: shared-1\nb_password: shared-2\n", "init.sql": "IDENTIFIED BY 'shared-1'"}
    assert copied(tmp_path, files, settings="login shared-2")["users.yaml"].decode() == files["users.yaml"]


@pytest.mark.parametrize("kind", list(trustme.KeyType))
def test_a_private_key_is_a_new_one_that_loads_with_its_certificate(tmp_path, kind):
    leaf = trustme.CA().issue_cert("service.test", key_type=kind)
    real = leaf.private_key_pem.bytes()
    account = json.dumps({"private_key": real.decode()})
    files = copied(tmp_path, {"tls.key": real, "tls.crt": leaf.cert_chain_pems[0].bytes(), "account.json": account})
    for fake in (files["tls.key"], json.loads(files["account.json"])["private_key"].encode()):
        assert load_pem_private_key(fake, None).public_key() != load_pem_private_key(real, None).public_key()
    (tmp_path / "both").write_bytes(files["tls.key"] + files["tls.crt"])
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tmp_path / "both")
