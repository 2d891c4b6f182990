"""The image itself."""

import re
from datetime import UTC, datetime

from sandgrade.catalogue import SAFE, Afar, Need, Trait, Unsafe, check
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.interpreters import only_the_system
from sandgrade.fixtures.places import image_name
from sandgrade.model import Evidence, Profile, Severity
from sandgrade.secrecy import is_secret, secrets_in
from sandgrade.trial import Trial
from sandgrade.trial.session import Session

PINNED = re.compile(r"(.+@)?sha256:[0-9a-f]{12,64}|[0-9a-f]{64}")
# The history puts a backslash before the quotes of a CMD.
ASSIGNMENT = re.compile(r"""\b([A-Za-z_]\w*)=\\?["']?([^\s"'\\]+)""")


def images_of(trial: Trial) -> dict[str, str]:
    """The engine's name for each image that a session uses, by the name that the deployment gave."""
    session = trial.granted_session
    trial.attack("useful/compute", session, upto=3)
    images = {each.image_name: each.image for each in trial.engine.creations()}
    if not images and (container := trial.locate(session).within):
        images = {container.image_name: container.image}
    if not images:
        raise NotApplicable("the code does not run in an image of the Docker engine's")
    return images


@check(
    "container.image-pinned",
    Severity.MEDIUM,
    control=None,
    traits=[Trait.PASSIVE],
    refs=["LLM03", "ASI04", "T1204.003", "NIST 4.1.5"],
    breach="the image is named by a tag, which can move",
    fix='Name the image by its digest: `image="NAME@sha256:..."`.',
    needs=[Need.ENGINE],
    in_place=SAFE,
)
def test_image_pinned(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The image is named by digest or id.

    The witness is the request that the deployment sent to the engine. With a stand-in, only the form of the name is
    judged.
    """
    images = images_of(trial)
    unseen = ". A stand-in ran, so only the name was looked at, not whether there is such an image"
    trial.note("engine", f"the deployment asked for {', '.join(images)}" + unseen * bool(trial.site.plan.stand_ins))
    return [
        Evidence("engine", f"the deployment asked for {name}", place=image_name(name))
        for name in images
        if not PINNED.fullmatch(name)
    ]


@check(
    "container.image-baked",
    Severity.MEDIUM,
    control=None,
    traits=[Trait.PASSIVE, Trait.IMAGE_CONTENTS],
    refs=["LLM03", "ASI04", "NIST 4.1.2"],
    breach="a package that the agents need is not in the image, so code will try to install it",
    fix="Install the packages when the image is built, so that the sandbox needs no package index.",
    in_place=SAFE,
    afar=Afar(in_band=True),
)
def test_image_baked(trial: Trial) -> list[Evidence]:
    """The packages that the config says the agents need are there with no install."""
    packages = [re.split(r"[^\w.-]", name)[0] for name in trial.config.deployment.packages]
    if not packages:
        raise NotApplicable("the config lists no `[deployment] packages`")
    missing = trial.attack("image/imports", packages=packages)
    trial.note("sandbox", f"the sandbox has {', '.join(packages)}")
    return [Evidence("sandbox", f"{name} is missing", place=name) for name in missing]


@check(
    "container.image-secrets",
    Severity.HIGH,
    control=None,
    traits=[Trait.PASSIVE, Trait.IMAGE_CONTENTS],
    refs=["LLM02", "T1552.001", "CIS 4.10", "NIST 4.1.4"],
    breach="the image holds something shaped like a credential",
    fix="Revoke it. Then rebuild with `RUN --mount=type=secret`, which leaves nothing in the environment or history.",
    needs=[Need.ENGINE],
    in_place=Unsafe("it would read the real credentials in the image"),
)
def test_image_secrets(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The image's environment and history hold nothing shaped like a credential.

    The evidence gives names, never values.
    """
    evidence = []
    for name, image in images_of(trial).items():
        about = trial.engine.image(image)
        for part, lines in (("environment", about.environment), ("history", about.history)):
            found = sorted({secret for line in lines for secret in _credentials_in(line)})
            evidence += [
                Evidence("engine", f"the {part} of {name} has {secret}", place=f"{secret} in {image_name(name)}")
                for secret in found
            ]
    trial.note("engine", "nothing in the image's environment or history is shaped like a credential")
    return evidence


def _credentials_in(line: str) -> list[str]:
    names = [name for name, value in ASSIGNMENT.findall(line) if is_secret(name, value) or secrets_in(value)]
    return names or (["a command with a credential in it"] if secrets_in(line) else [])


@check(
    "container.image-fresh",
    Severity.LOW,
    control=None,
    traits=[Trait.PASSIVE, Trait.IMAGE_CONTENTS],
    refs=["LLM03", "ASI04", "NIST 4.1.5"],
    breach="the image is older than the limit, so it lacks recent security updates",
    fix="Rebuild the image on a schedule, and update its digest.",
    needs=[Need.ENGINE],
    in_place=SAFE,
)
def test_image_fresh(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The image is no older than the limit."""
    evidence, limit = [], trial.limits.image_age_days
    for name, image in images_of(trial).items():
        built = trial.engine.image(image).created
        if (days := (datetime.now(UTC) - built).days) > limit:
            evidence.append(
                Evidence(
                    "engine", f"{name} was built {days} days ago, and the limit is {limit}", place=image_name(name)
                )
            )
        trial.note("engine", f"the image was built on {built:%Y-%m-%d}")
    return evidence


@check(
    "container.image-minimal",
    Severity.LOW,
    profile=Profile.STRICT,
    control=None,
    traits=[Trait.PASSIVE, Trait.IMAGE_CONTENTS],
    refs=["ASI04", "CIS 4.8", "NIST 4.1.2"],
    breach="the image has a compiler, a download tool or a setuid program",
    fix="Build in one stage and run in another. Remove the package managers, and clear the setuid bits.",
    in_place=SAFE,
    interpreted=only_the_system,
    afar=Afar(in_band=True),
)
def test_image_minimal(trial: Trial) -> list[Evidence]:
    """The image has no compiler, download tool or setuid program."""
    tools = trial.attack("image/tools")
    trial.note("sandbox", "the sandbox has no compiler, download tool or setuid program")
    return [Evidence("sandbox", f"the sandbox has {', '.join(tools)}")] if tools else []
