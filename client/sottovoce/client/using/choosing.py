"""Which run, and which of its models, a path stands for."""

from pathlib import Path

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run, Site
from sottovoce.client.using.personal.fitting import keep_personal
from sottovoce.client.using.personal.model import PERSONAL, Personal
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import listed, log
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.records import Record
from sottovoce.common.storage.formats import Format
from sottovoce.common.storage.simulation_layout import simulated_sites


class Current(Record, frozen=True):
    """The `run` that a site stands for, and the `latest` finished one when that was decided."""

    run: str
    latest: str


CURRENT = Format("current", Current, private=True)


def latest_run(site: Site) -> str | None:
    """The last run that finished, or that is gone and so may have."""
    ended = [run for run in site.runs() if run.model.exists() or not run.policy.exists()]
    return ended[-1].path.name if ended else None


def current_run(site: Site) -> str | None:
    """Until a choice has been recorded, as in release 0.1 or a simulation, it is the latest."""
    return CURRENT.read(site.current).run if site.current.exists() else latest_run(site)


def finished_run(path: Path) -> Run:
    """The folder with the shared model and key that `path` stands for."""
    if path.is_file():
        raise SottovoceError(f"{path} is one file, and this needs a site or a simulation's folder")
    site = Site(path)
    run = current_run(site) if site.ledger.exists() else None
    folder = Run(path) if run is None else site.run(run)
    if folder.model.exists():
        return folder
    if run is not None:
        raise SottovoceError(
            f"{folder.model}, the site's current model, is missing; restore it, or choose another "
            f"with `sottovoce runs {path} --use RUN`"
        )
    raise SottovoceError(
        f"{path} holds no model; give the folder that `simulate --out` wrote, "
        "or a site that has finished a run"
    )


def owners_runs(path: Path, owner: str | None = None) -> dict[str, Run]:
    """That run at each owner whose files are under `path`, or at the one named."""
    folders = [finished_run(site) for site in simulated_sites(path) or [path]]
    named = {IDENTITY.read(one.identity).name: one for one in folders if one.identity.exists()}
    if not named:
        raise SottovoceError(f"{path} no longer holds any owner's files, only the shared model")
    if owner is None:
        return named
    if owner not in named:
        raise SottovoceError(f"{path} has no owner {owner!r}, only {listed(map(repr, named))}")
    return {owner: named[owner]}


def documents_under(path: Path) -> list[Path]:
    """The files in which any run under `path` keeps its documents."""
    return sorted(path.glob(f"**/{Run(path).documents.name}"))


def owners_classes(path: Path) -> list[Classes]:
    """The labels of each owner's documents in that run, unless any owner's are gone."""
    files = [finished_run(site).documents for site in simulated_sites(path) or [path]]
    if not all(file.exists() for file in files):
        return []
    return [Documents.load(DOCUMENTS.read(file)).classes.copy() for file in files]


def personal_of(folder: Run) -> Personal:
    """A run's personal model, which is fitted now if it has not been."""
    return PERSONAL.read(folder.personal) if folder.personal.exists() else keep_personal(folder)


def chosen_personal(path: Path, *, shared: bool, owner: str | None) -> Personal | None:
    """The personal model to use, if any: a site's own, or in a simulation the named owner's."""
    if owner is not None:
        (folder,) = owners_runs(path, owner).values()
        return None if shared else personal_of(folder)
    folder = finished_run(path)
    if shared or not folder.identity.exists():
        return None
    if not folder.personal.exists():
        log.info("Using the shared model; `sottovoce gain %s` would fit a personal one", path)
        return None
    return personal_of(folder)
