"""An S3 filesystem that waits out a busy store, on whichever machine it is used."""

from functools import partial
from typing import Any

from pyarrow import fs

# The pauses double from 50 ms, so the last try comes 12.75 s after the first. AWS's "standard"
# strategy would not do: its pauses are random, and many requests at once use up its quota.
_RETRIES = 9


class RetryingS3(fs.S3FileSystem):  # type: ignore[misc]
    """An S3 filesystem with more retries.

    pyarrow's own gives up after 6 seconds or, once it has been pickled, after three tries.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, retry_strategy=fs.AwsDefaultS3RetryStrategy(_RETRIES))

    @classmethod
    def like(cls, filesystem: Any) -> "RetryingS3":
        return cls(**_settings_of(filesystem))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(RetryingS3, **_settings_of(self)), ()


def _settings_of(filesystem: Any) -> dict[str, Any]:
    settings: dict[str, Any] = fs.S3FileSystem.__reduce__(filesystem)[1][0]
    return settings
