"""Taking part in a run, as an owner on its own machine."""

from pathlib import Path
from typing import Unpack

from sottovoce.client.privacy.layout import Site
from sottovoce.client.reading import Source
from sottovoce.client.site.preparing import Choices, in_session
from sottovoce.client.site.promotion import conclude
from sottovoce.client.transport.node import take_part
from sottovoce.common.errors import SottovoceError
from sottovoce.common.results.result import RESULT, Result
from sottovoce.common.settings.network import JOIN_SECONDS, check_wait
from sottovoce.common.storage.files import StrPath


def join(
    folder: StrPath,
    source: Source,
    *,
    federation: StrPath,
    wait: float = JOIN_SECONDS,
    **choices: Unpack[Choices],
) -> Result:
    """Answer the coordinator's requests for one run, and keep its model and a personal one.

    They become the site's current models unless they are worse, which `runs` tells.
    `wait` is how many seconds to keep trying a silent coordinator. The `choices` are
    `fingerprint`, `options`, `accept_reading`, `key`, `word_list`, `encoder` and `moved`.
    """
    check_wait(wait)
    with in_session(Site(Path(folder)), source, Path(federation), choices) as (session, documents):
        if session.key is not None:
            session.owner()  # sanitise now, rather than on a round's time
        take_part(session, wait)
        if session.kept is None:
            raise SottovoceError(session.trouble or session.dismissal)
        conclude(session.site, session.kept, documents)
        return RESULT.read(session.kept.result)
