"""Requests to Hugging Face's hub. Importing this is slow, so only what needs the hub does."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import huggingface_hub as hub
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from sarcasm_pipeline.core.errors import InputError, SarcError


def revision_on_disk(source: str) -> str | None:
    with suppress(Exception):  # The hub's errors share no base class.
        return str(hub.resolve_revision(source, local_files_only=True).resolved)
    return None


@contextmanager
def downloading(source: str, advice: str) -> Iterator[None]:
    """Requests inside carry no usage data, and their failure names its cause. `advice` is a way without the hub."""
    before, hub.constants.HF_HUB_DISABLE_TELEMETRY = hub.constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    except SarcError:
        raise
    except Exception as error:
        raise _explained(source, error, advice) from error
    finally:
        hub.constants.HF_HUB_DISABLE_TELEMETRY = before


def _explained(source: str, error: BaseException, advice: str) -> SarcError:
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        return InputError(
            f"{source} is a gated model. Accept its terms at https://huggingface.co/{source}, "
            "then sign in with `hf auth login`."
        )
    if any(isinstance(cause, RepositoryNotFoundError) for cause in causes):
        return InputError(
            f"There is no folder {source}, and Hugging Face has no public model {source}. Check its spelling or, "
            "if it is private, sign in with `hf auth login`."
        )
    return SarcError(
        f"Could not get {source} from Hugging Face ({str(error).strip().partition(chr(10))[0]}). Check your "
        f"connection, {advice}."
    )
