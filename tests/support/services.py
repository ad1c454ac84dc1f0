"""Commands that run until they are stopped, such as `gateway` and `relay`."""

import json
import subprocess
import threading

from support.stack import eventually, peerloom_command


class Service:
    """The real command line in a process of its own. `events` are the JSON lines so far."""

    def __init__(self, *arguments):
        self.events = []
        command = peerloom_command(*arguments, "--json")
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def named(self, name):
        assert self.process.poll() is None, self.events
        return [each for each in self.events if each["event"] == name]

    def await_event(self, name):
        return eventually(lambda: self.named(name), (name, "among", self.events))[-1]

    def stop(self):
        """Returns the exit code."""
        self.process.terminate()
        self._reader.join()
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.events.append(json.loads(line))
