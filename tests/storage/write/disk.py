"""A simulated disk, which knows what a power cut could leave of a real folder.

The engine writes real files, and real LMDB writes its own. This module reads them at every sync and
after every commit, and keeps each version that it sees until a sync makes a later one durable. After a
power cut, each page of a file may be from any of the kept versions, and some pages are torn between
versions. Each name in a folder may be from any kept version of that folder.
"""

import os
from concurrent.futures import Future
from pathlib import Path

from greenlet import getcurrent, greenlet

PAGE, SECTOR = 4096, 512
_UNWATCHED = ("lock.mdb", "lodestore.lock")


class Disk:
    def __init__(self, folder, dice):
        self.folder, self._dice = folder, dice
        #: By inode: the versions of a file's bytes, or of a folder's names. The first is durable.
        self._versions = {}
        #: An open file keeps its inode's number from being used again.
        self._held = []
        self._background = []
        #: Called at each moment when the power could fail.
        self.on_moment = lambda: None
        self._observe(folder, durable=True)

    def close(self):
        for descriptor in self._held:
            os.close(descriptor)
        for versions in self._versions.values():  # A paused job is never collected.
            versions.clear()

    def moment(self):
        self._observe(self.folder)
        self.on_moment()

    def sync(self, descriptor, path, is_folder=False):
        """Stand in for `storage.engine.disk.sync`. Only what was written before it began is saved."""
        self.moment()
        versions = self._versions[os.fstat(descriptor).st_ino]
        saved = versions[-1]
        if getcurrent() in self._background and path.parent.name != "journal":
            getcurrent().parent.switch()  # Commits go on during a checkpoint's syncs.
            self.moment()
        del versions[: next(n for n, version in enumerate(versions) if version is saved)]
        self.on_moment()

    def executor(self, _threads):
        """Stand in for a pool of threads. A job goes on only in `advance`, or when it is awaited."""
        return _Executor(self._background)

    def advance(self):
        for job in self._background:
            if not job.dead:
                job.switch()

    def cut_power(self, target, inode=None):
        """Write in `target` one of the things that a power cut could leave."""
        dice, versions = self._dice, self._versions[inode or self.folder.stat().st_ino]
        # Sometimes nearly all that was written is on disk, and sometimes nearly none.
        bias = dice.choice([0.05, 1, 1, 20])

        def pick():
            return versions[int(dice.random() ** bias * len(versions) * 0.999)]

        if isinstance(versions[0], dict):
            target.mkdir()
            for name in sorted({name for version in versions for name in version}):
                if name in (names := pick()):
                    self.cut_power(target / name, names[name])
            return
        length, parts = len(pick()), []
        for page in range(0, length, PAGE):
            size = SECTOR if dice.random() < 0.2 else PAGE
            for at in range(page, page + PAGE, size):
                parts.append(pick()[at : at + size].ljust(size, b"\0"))
        target.write_bytes(b"".join(parts)[:length])

    def _observe(self, path, durable=False):
        inode = path.stat().st_ino
        if path.is_dir():
            inside = (each for each in path.iterdir() if each.name not in _UNWATCHED)
            version = {each.name: self._observe(each, durable) for each in inside}
        else:
            version = Path(path).read_bytes()
        if inode not in self._versions:
            self._held.append(os.open(path, os.O_RDONLY))
            self._versions[inode] = [version if durable else type(version)()]
        if version != self._versions[inode][-1]:
            self._versions[inode].append(version)
        return inode


class _Executor:
    def __init__(self, jobs):
        self._jobs = jobs

    def submit(self, work, *arguments):
        future = _Job()
        future.job = greenlet(lambda: future.set_result(work(*arguments)))
        self._jobs.append(future.job)
        return future

    def shutdown(self):
        self._jobs.clear()


class _Job(Future):
    def result(self):
        while not self.job.dead:
            self.job.switch()
        return super().result()
