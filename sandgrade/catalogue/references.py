"""How a check's short references to standards are cited in full."""

import re

CITATIONS = {
    r"(LLM\d\d)": r"OWASP LLM Top 10 2025 \1",
    r"(ASI\d\d)": r"OWASP Agentic Top 10 2026 \1",
    r"(T\d{4}(\.\d{3})?)": r"MITRE ATT&CK v18 \1",
    r"CIS ([\d.]+)": r"CIS Docker Benchmark 1.6.0 \1",
    r"NIST ([\d.]+)": r"NIST SP 800-190 (2017) \1",
}


def cite(reference: str) -> str:
    """A reference in a form that we do not know, such as a team's own policy number, stays as it is."""
    for pattern, citation in CITATIONS.items():
        if match := re.fullmatch(pattern, reference):
            return match.expand(citation)
    return reference
