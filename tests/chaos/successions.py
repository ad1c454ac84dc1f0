"""Faults after which another driver, in another folder, has the site."""

import itertools
import shutil
import time
from contextlib import ExitStack

import psutil

from peerloom.connectors.client import Client
from peerloom.deploy.local.stack import Stack
from peerloom.schemas.config.site import load_config
from peerloom.streaming.checkpoint import Checkpoint
from support.stack import eventually, run_cli, second_folder

from .faults import Faults, frozen

# How long a thawed JVM runs before its driver can notice anything: at least, and at most.
THAWED_SECONDS, MOST_THAWED_SECONDS = 15, 60


class Successions(Faults):
    def __init__(self, stack, *arguments, **options):
        super().__init__(stack, *arguments, **options)
        self.workload = None
        self._folders = (stack.config.path.parent / f"seat-{n}" for n in itertools.count(1))
        self._stacks = ExitStack()

    def close(self):
        self._stacks.close()

    def take_over_from_killed_driver(self):
        standby = self._start_standby()
        self._retire(self._stack)
        self._await(standby)

    def take_over_from_frozen_driver(self):
        """Both have one checkpoint, and the old one wakes up later."""
        standby = self._start_standby()
        self._thaw_after(lambda: self._await(standby))

    def thaw_replaced_driver(self):
        """Between batches, so that the old JVM wakes to plan one that its successor never runs."""
        self._freeze_after_commit()
        self._thaw_after(self._start_on_copy)

    def thaw_replaced_driver_in_mid_batch(self):
        self._busy_worker()
        self._thaw_after(self._start_on_copy)

    def restore_backup(self):
        """Taken under load, and restored in another folder with another number of partitions."""
        old, folder = self._stack.config, next(self._folders)
        backup = folder.with_suffix(".backup")
        run_cli("backup", backup, "--config", old.path)
        self.workload.wait_for_progress(self.revive)
        # A p2panda entry that no other site holds would be lost, as the manual says.
        with self.workload.resting():
            self._retire(self._stack)
            options = ["--secret-file", old.secret_file, "--partitions", 3, "--dir", folder]
            run_cli("restore", backup, *options, "--bootstrap", self._bootstrap)
            self._stack = self._start(load_config(folder))
            with Client(self._stack.config) as client:
                eventually(lambda: _has_recovered(client), "every author to find its head")

    @property
    def _bootstrap(self):
        return self._broker_stack.running.bootstrap

    def _start(self, config, standby=False):
        stack = Stack(config, standby=standby)
        self._stacks.callback(stack.stop, gently=False)
        stack.start()
        return stack

    def _start_standby(self):
        config = self._stack.config
        beside = second_folder(config, next(self._folders), self._bootstrap, config.checkpoint)
        return self._start(beside, standby=True)

    def _start_on_copy(self):
        config, folder = self._stack.config, next(self._folders)
        shutil.copytree(config.checkpoint, copy := folder / "checkpoint")
        self._stack = self._start(second_folder(config, folder, self._bootstrap, copy))

    def _await(self, standby):
        self._wire.ask([{"op": "ping"}], standby.check)
        self._stack = standby

    def _thaw_after(self, replace):
        old, (driver, *jvm_and_workers) = self._stack, self._driver_family()
        with frozen([driver]):
            with frozen(jvm_and_workers):
                replace()
                self.workload.wait_for_progress(self.revive)
                checkpoint = Checkpoint(None, old.config.checkpoint)
                # The first batch may have been planned before the freeze, with nothing to sign.
                harmful = checkpoint.last_committed() + 2
            time.sleep(THAWED_SECONDS)
            deadline = time.monotonic() + MOST_THAWED_SECONDS - THAWED_SECONDS
            while checkpoint.last_committed() < harmful and time.monotonic() < deadline:
                time.sleep(0.5)
        eventually(lambda: not old.driver.alive, "the replaced driver to end")
        assert old.driver.process.returncode == 1
        psutil.wait_procs(jvm_and_workers, 30)
        self._retire(old)

    def _retire(self, stack):
        stack.stop_driver(gently=False)
        if stack is not self._broker_stack:
            stack.stop()


def _has_recovered(client):
    summaries = client.directory().values()
    parts = (part for each in summaries for part in each.protocols.values())
    in_step = len({each.generation for each in summaries}) == 1
    return in_step and not any(part.get("recovering") for part in parts)
