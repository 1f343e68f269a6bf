"""An emulated GPU with the side stream that collectives run on."""

from support.emulator import Emulator


class SideStreamEmulator(Emulator):
    """A collective reads and writes at its fork, or with `is_late` at its join: the two extremes.

    Either way the sums come from NumPy and MPI. `log` has each fork and join that was enqueued.
    """

    def __init__(self, is_late):
        super().__init__()
        self.log = []
        self._is_late, self._waiting = is_late, []

    def fork(self, stream, enqueue):
        enqueue(work := [])
        self.log.append("fork")

        def start():
            self._waiting.append(work)
            if not self._is_late:
                finish()

        def finish():
            while any(each is work for each in self._waiting):  # a stream runs in order
                for call in self._waiting.pop(0):
                    call()

        def join():
            self.log.append("join")
            self.submit(stream, finish)

        self.submit(stream, start)
        return join
