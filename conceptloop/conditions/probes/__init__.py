"""The probes, one to a file, in the order in which they act on a photo."""

from conceptloop.conditions.probe import Probe
from conceptloop.conditions.probes.colour import Colour
from conceptloop.conditions.probes.compression import Compression
from conceptloop.conditions.probes.framing import Framing
from conceptloop.conditions.probes.noise import Noise
from conceptloop.conditions.probes.sharpness import Sharpness
from conceptloop.conditions.probes.tone import Brightness, Contrast

PROBES: dict[str, Probe] = {
    "framing": Framing(),
    "brightness": Brightness(),
    "contrast": Contrast(),
    "colour": Colour(),
    "sharpness": Sharpness(),
    "noise": Noise(),
    "compression": Compression(),
}
