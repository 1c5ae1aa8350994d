"""`hushgate backup`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from config.state.folder import move_durably
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.text import plural


def backup(
    file: Annotated[Path, Argument(help="Where to write it.")],
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Copy the store, its messages' files and your phones to one file, while the gateway runs or not."""
    import sqlite3

    from stream import copies, file_backup, phone_backup
    from stream.schema import StoreError, open_for_reading
    from stream.views.reader import Views

    folder, target = Target(config).folder(), file.resolve()
    if target.is_relative_to(folder.path.resolve()):
        raise Failure(f"{file} is in the data folder; put it somewhere else")
    if not target.parent.is_dir():
        raise Failure(f"there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise Failure(f"{file} is not a plain file; name the file to write")
    if target.exists() and not force:
        raise Failure(f"{file} exists; --force replaces it")
    lacking = None
    try:
        with copies.scratch(target.with_name(f".{target.name}.{os.getpid()}")) as draft:
            with closing(open_for_reading(folder.store, older_too=True)) as db:
                copies.copy(db, draft)
            file_backup.pack(draft, folder.files)
            try:
                phone_backup.pack(draft, folder.phones)
            except sqlite3.DatabaseError as error:  # The store is still worth having.
                lacking = f"{target} holds no phones, since {folder.phones} could not be copied: {error}"
            with closing(Views(open_for_reading(draft, older_too=True))) as copy:
                head = copy.head()
            move_durably(draft, target)
    except (StoreError, sqlite3.Error) as error:
        raise Failure(f"no backup was made: {error}") from None
    size = target.stat().st_size
    if as_json:
        print_json({"file": str(target), "head": head, "bytes": size})
    else:
        say(f"{target} holds the store as of event {head:,} ({plural(size, 'byte')})")
    if lacking:
        raise Failure(lacking)
