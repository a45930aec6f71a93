"""Models on Hugging Face's hub. What is on disk is used without the network. Importing this is slow."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from sarcasm_pipeline.core.errors import InputError, SarcError, first_line

_OTHER_ENCODER = "give --encoder a folder that holds the model, or choose another encoder"
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR, errno.EEXIST)


def revision_on_disk(source: str) -> str | None:
    with suppress(Exception):  # The hub's errors share no base class.
        return str(hub.resolve_revision(source, local_files_only=True).resolved)
    return None


def revision_of(source: str) -> str:
    """The revision on disk if there is one, so that an upstream commit does not void a cache."""
    if revision := revision_on_disk(source):
        return revision
    with downloading(source):
        return str(hub.resolve_revision(source).resolved)


def folder_on_disk(source: str, revision: str) -> Path | None:
    """Where that revision's downloaded files are. It may hold only some of them."""
    config = hub.try_to_load_from_cache(source, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def config_file(source: str) -> Path:
    """Given a commit, the hub's library looks on disk first."""
    with downloading(source):
        return Path(hub.hf_hub_download(source, "config.json", revision=revision_of(source)))


@contextmanager
def downloading(source: str, advice: str = _OTHER_ENCODER) -> Iterator[None]:
    """Requests inside carry no usage data, and their failure names its cause. `advice` is a way without the hub."""
    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    except SarcError:
        raise
    except Exception as error:
        raise _explained(source, error, advice) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def _explained(source: str, error: BaseException, advice: str) -> SarcError:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    for cause in causes:
        # A firewall's refusal has one of these numbers too, but names no file.
        if (
            isinstance(cause, OSError)
            and cause.errno in _UNWRITABLE
            and (cause.filename or cause.errno == errno.ENOSPC)
        ):
            return SarcError(
                f"Could not keep {source} in {constants.HF_HUB_CACHE} ({cause.strerror}). Set HF_HOME to a folder "
                "that can be written, or that holds the model already."
            )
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
        f"Could not get {source} from Hugging Face ({first_line(error)}). Check your connection, {advice}."
    )
