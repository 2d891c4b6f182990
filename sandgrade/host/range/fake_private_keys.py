"""New private keys in place of a project's own. A program parses these as it starts, so random letters will not do."""

import re
from typing import Any

CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")
# In JSON it is escaped, and in YAML the next line is indented.
LINE_BREAK = re.compile(r"(?:\\r)?\\n|\r?\n[ \t]*")


class FakePrivateKeys:
    """cryptography is slow to import, and few projects hold a private key."""

    def __init__(self) -> None:
        self._fakes: list[tuple[Any, Any]] = []
        """Each real public key, with the private key that stands for its own."""

    def in_place_of(self, real: str) -> str | None:
        """Of the same kind, and written the same way. None for a key that is locked, or of a rare kind."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization as forms
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

        is_ssh, pem = "OPENSSH" in real[:40], LINE_BREAK.sub("\n", real).encode(errors="replace")
        try:
            key: Any = forms.load_ssh_private_key(pem, None) if is_ssh else forms.load_pem_private_key(pem, None)
        except (TypeError, ValueError, UnsupportedAlgorithm):
            return None
        if known := [fake for public, fake in self._fakes if public == key.public_key()]:
            fake: Any = known[0]
        elif isinstance(key, rsa.RSAPrivateKey):
            fake = rsa.generate_private_key(65537, 2048)
        elif isinstance(key, ec.EllipticCurvePrivateKey):
            fake = ec.generate_private_key(key.curve)
        elif isinstance(key, ed25519.Ed25519PrivateKey):
            fake = ed25519.Ed25519PrivateKey.generate()
        else:
            return None
        self._fakes.append((key.public_key(), fake))
        usual = forms.PrivateFormat.PKCS8 if "BEGIN PRIVATE" in real else forms.PrivateFormat.TraditionalOpenSSL
        form = forms.PrivateFormat.OpenSSH if is_ssh else usual
        return _written_like(real, fake.private_bytes(forms.Encoding.PEM, form, forms.NoEncryption()))

    def with_their_certificates(self, text: str) -> str:
        """A server refuses a certificate that is not for its key, so each such one is made again, self-signed."""
        return CERTIFICATE.sub(lambda found: self._certificate(found[0]), text) if self._fakes else text

    def _certificate(self, pem: str) -> str:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ed25519

        try:
            real = x509.load_pem_x509_certificate(LINE_BREAK.sub("\n", pem).encode())
            fake = next(fake for public, fake in self._fakes if public == real.public_key())
        except (ValueError, StopIteration):
            return pem
        valid = real.not_valid_before_utc, real.not_valid_after_utc
        names = [each for each in real.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
        builder = x509.CertificateBuilder(real.subject, real.subject, fake.public_key(), 1, *valid, list(names))
        signed = builder.sign(fake, None if isinstance(fake, ed25519.Ed25519PrivateKey) else hashes.SHA256())
        return _written_like(pem, signed.public_bytes(serialization.Encoding.PEM))


def _written_like(real: str, pem: bytes) -> str:
    return next(iter(LINE_BREAK.findall(real)), "\n").join(pem.decode().splitlines())
