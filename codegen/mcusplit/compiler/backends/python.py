"""The PC as a device, running its groups in the NumPy reference."""

from dataclasses import dataclass

from mcusplit.compiler.backends.device import Device, Needs


@dataclass(frozen=True, eq=False)
class PythonDevice(Device):
    def _needs(self) -> Needs:
        return Needs(sum(layer.weight_bytes for layer in self._layers()), 0, self.ram_floor()[1], 0)
