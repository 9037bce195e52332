"""The probes, one to a file, in the order in which they act on a photo."""

from conceptloop.conditions.probe import Probe
from conceptloop.conditions.probes.tone import Brightness, Contrast

PROBES: dict[str, Probe] = {
    "brightness": Brightness(),
    "contrast": Contrast(),
}
