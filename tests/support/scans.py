"""DICOM files as hospitals write them."""

import io

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

PATIENT = {"PatientName": "Zyxwell^Quorra^B", "PatientID": "MRN-7734901", "PatientBirthDate": "19610304"}
_ENCODERS = {
    uid.JPEGBaseline8Bit: lambda values, bits: imagecodecs.jpeg8_encode(values, level=100, subsampling="444"),
    uid.JPEGExtended12Bit: lambda values, bits: imagecodecs.jpeg8_encode(values, level=100, bitspersample=12),
    uid.JPEGLosslessSV1: lambda values, bits: imagecodecs.jpeg8_encode(
        values, lossless=True, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda values, bits: imagecodecs.jpegls_encode(values),
    uid.JPEG2000Lossless: lambda values, bits: imagecodecs.jpeg2k_encode(
        values, codecformat="j2k", reversible=True, bitspersample=bits
    ),
}


def scan(values, syntax=uid.ExplicitVRLittleEndian, *, bits=None, **tags):
    """The bytes of a file whose stored values are `values`."""
    bits = bits or 8 * values.itemsize
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, "1.2.3.4"
    file.SpecificCharacterSet, file.Modality = "ISO_IR 192", "DX"
    file.Rows, file.Columns = values.shape[:2]
    file.SamplesPerPixel, file.PhotometricInterpretation = 1, "MONOCHROME2"
    if values.ndim == 3:
        file.SamplesPerPixel, file.PhotometricInterpretation, file.PlanarConfiguration = 3, "RGB", 0
    file.BitsAllocated, file.BitsStored, file.HighBit = 8 * values.itemsize, bits, bits - 1
    file.PixelRepresentation = int(values.dtype.kind == "i")
    file.update(PATIENT | tags)
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    if syntax in _ENCODERS:
        file.PixelData = encapsulate([_ENCODERS[syntax](np.ascontiguousarray(values), bits)])
    else:
        file.PixelData = (values if syntax.is_little_endian else values.byteswap()).tobytes()
    if syntax == uid.RLELossless:
        file.compress(syntax)
    written = io.BytesIO()
    dcmwrite(written, file, enforce_file_format=True)
    return written.getvalue()


def _twelve(grey):
    return np.rint(grey * (4095 / 255)).astype(np.uint16)


# Ways to write one uint8 picture. All but those named "lossy" give it back exactly.
ENCODINGS = {
    "plain": scan,
    "implicit": lambda grey, **tags: scan(_twelve(grey), uid.ImplicitVRLittleEndian, bits=12, **tags),
    "big-endian": lambda grey, **tags: scan(grey * np.uint16(257), uid.ExplicitVRBigEndian, **tags),
    "deflated": lambda grey, **tags: scan(grey, uid.DeflatedExplicitVRLittleEndian, **tags),
    "inverted": lambda grey, **tags: scan(
        4095 - _twelve(grey), bits=12, PhotometricInterpretation="MONOCHROME1", **tags
    ),
    "rescaled": lambda grey, **tags: scan(
        grey.astype(np.int16) * 4 - 300,
        RescaleSlope=0.5,
        RescaleIntercept=-1000,
        WindowCenter=[-894.5, 40],
        WindowWidth=[511, 80],
        **tags,
    ),
    "inverted-window": lambda grey, **tags: scan(
        3000 - grey.astype(np.uint16) * 4,
        uid.JPEGLSLossless,
        PhotometricInterpretation="MONOCHROME1",
        PresentationLUTShape="INVERSE",
        WindowCenter=2490.5,
        WindowWidth=1021,
        **tags,
    ),
    "rle": lambda grey, **tags: scan(_twelve(grey), uid.RLELossless, bits=12, **tags),
    "jpeg-lossless": lambda grey, **tags: scan(_twelve(grey), uid.JPEGLosslessSV1, bits=12, **tags),
    "jpeg-2000": lambda grey, **tags: scan(
        (_twelve(grey).astype(np.int16) - 2048), uid.JPEG2000Lossless, bits=12, **tags
    ),
    "lossy-8": lambda grey, **tags: scan(grey, uid.JPEGBaseline8Bit, **tags),
    "lossy-12": lambda grey, **tags: scan(_twelve(grey), uid.JPEGExtended12Bit, bits=12, **tags),
}
