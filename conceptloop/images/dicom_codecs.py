"""A pydicom plugin on imagecodecs, which has every JPEG of DICOM under a permissive licence."""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_NAME = "conceptloop"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k"
    ),
}
READABLE = {*_CODECS, uid.RLELossless}


def register() -> None:
    for syntax in _CODECS:
        get_decoder(syntax).add_plugin(_NAME, (__name__, decode_frame.__name__))


def plugin_for(syntax: uid.UID) -> str:
    """Named, so that a picture does not depend on which other plugins are installed."""
    return _NAME if syntax in _CODECS else ""


def is_available(syntax: uid.UID) -> bool:
    """pydicom asks every plugin this."""
    return syntax in _CODECS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytearray:
    codec, colour = _CODECS[runner.transfer_syntax], runner.samples_per_pixel == 3
    # With room for no more than the header promises, a frame that claims to be larger fails.
    room = runner.rows * runner.columns * runner.samples_per_pixel * max(2, runner.bits_allocated // 8)
    options: dict[str, object] = {"out": bytearray(room)}
    if codec == "jpeg8" and colour:  # the header says what the channels are, and pydicom converts them
        space = "RGB" if runner.photometric_interpretation == "RGB" else "YCbCr"
        options |= {"colorspace": space, "outcolorspace": space}
    if codec == "jpeg8" and b"\xff\xd9" not in source[-64:]:
        raise EOFError  # libjpeg would fill the missing rows with grey
    frame = getattr(imagecodecs, f"{codec}_decode")(source, **options)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the frame and the header differ in size")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    if colour:
        runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # JPEG 2000 undoes these itself
        runner.set_option("photometric_interpretation", "RGB")
    return bytearray(frame.tobytes())
