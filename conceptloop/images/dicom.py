"""DICOM files, through pydicom: the picture as a viewer shows it, and what the header says."""

import io
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_partial
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

from conceptloop.images import dicom_codecs
from conceptloop.images.framing import Window, window_for
from conceptloop.images.kinds import Unreadable, check_pixels

# pydicom quotes the values that it finds odd, and these may be a patient's.
logging.getLogger("pydicom").disabled = True
warnings.filterwarnings("ignore", module="pydicom")
dicom_codecs.register()

_COLUMNS = {
    "maker": "Manufacturer",
    "model": "ManufacturerModelName",
    "site": "InstitutionName",
    "view": "ViewPosition",
}
_PERSONAL = (
    *("PatientName", "PatientID", "PatientBirthDate"),
    *("OtherPatientNames", "OtherPatientIDs", "AccessionNumber"),
)
_PERSONAL_TAGS = [pydicom.tag.Tag(keyword) for keyword in _PERSONAL]
_LAST_PERSONAL_TAG = int(max(_PERSONAL_TAGS))
_PICTURE_GROUPS = (0x0028, 0x7FE0)
_KEPT = {*_COLUMNS.values(), "SpecificCharacterSet", "SOPClassUID", "Modality", "PresentationLUTShape"}
_MOST_INFLATED = 2**30  # bytes


def read(data: bytes, max_pixels: int | None) -> Dataset:
    """Refuses by the header alone whatever is not one picture that may be shown."""
    with _guarded():
        scan = _parse(data)
        if "PixelData" not in scan:
            raise Unreadable("is DICOM without a picture, such as a report, or is cut short")
        if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
            raise Unreadable(
                f"is a volume or a clip of {frames:,} frames. Save the frames that the model takes as "
                "files of their own"
            )
        if scan.get("BurnedInAnnotation") == "YES":
            raise Unreadable("says that the patient's details are written in the picture. Blank them first")
        check_pixels(scan.Columns, scan.Rows, max_pixels)
        return scan


def pixels(scan: Dataset) -> np.ndarray:
    """uint8, grey `[H, W]` or RGB `[H, W, 3]`."""
    with _guarded():
        syntax = scan.file_meta.TransferSyntaxUID
        if syntax.is_compressed and syntax not in dicom_codecs.READABLE:
            raise Unreadable(f"is DICOM in a form that is not read ({syntax.name}). Export it uncompressed")
        stored = pixel_array(scan, index=0, decoding_plugin=dicom_codecs.plugin_for(syntax))
        if scan.PhotometricInterpretation == "PALETTE COLOR":
            colours = apply_color_lut(stored, scan)[..., :3]
            return colours if colours.max() < 256 else (colours >> 8).astype(np.uint8)
        if stored.ndim == 3:
            return (stored >> max(0, scan.BitsStored - 8)).astype(np.uint8)
        low, high = int(stored.min()), int(stored.max())
        if high - low > 2**16:
            return _greys(stored, scan)
        return _greys(np.arange(low, high + 1), scan)[stored.astype(np.int32) - low]  # each value only once


def columns(scan: Dataset) -> dict[str, str]:
    with _guarded():
        return {column: str(scan.get(keyword) or "") for column, keyword in _COLUMNS.items()}


def is_slice(scan: Dataset) -> bool:
    return scan.get("Modality") in ("CT", "MR", "PT")


def stripped(data: bytes) -> bytes:
    """The file with only what the picture and the columns need. The pixels are not encoded again."""
    with _guarded():
        scan = _parse(data)
        for tag in list(scan.keys()):
            if tag.group not in _PICTURE_GROUPS and pydicom.datadict.keyword_for_tag(tag) not in _KEPT:
                del scan[tag]
        syntax, scan.file_meta, scan.preamble = (
            scan.file_meta.TransferSyntaxUID,
            FileMetaDataset(),
            bytes(128),
        )
        scan.file_meta.TransferSyntaxUID = syntax
        scan.file_meta.FileMetaInformationGroupLength = 0  # pydicom fills it in
        file = io.BytesIO()
        pydicom.dcmwrite(file, scan)
        return file.getvalue()


def personal_details(start: bytes) -> dict[str, str] | None:
    """What identifies the patient, by keyword, or None if the header goes on past these bytes."""
    passed = False

    def is_past(tag: int, *_: object, **__: object) -> bool:
        nonlocal passed
        return (passed := int(tag) > _LAST_PERSONAL_TAG)

    try:
        with _guarded():
            _check_inflation(start)
            header = read_partial(io.BytesIO(start), is_past, force=True, specific_tags=_PERSONAL_TAGS)  # type: ignore[arg-type]
            details = {element.keyword: str(element.value or "") for element in header}
    except Unreadable:
        return None
    return details if passed else None


def _greys(stored: np.ndarray, scan: Dataset) -> np.ndarray:
    """Rescale, then the file's own window or table, then the inversion of MONOCHROME1 (DICOM PS3.3 C.11)."""
    values = apply_modality_lut(stored, scan)
    ends: Window | np.ndarray
    if scan.get("VOILUTSequence"):
        ends = 0, 2 ** scan.VOILUTSequence[0].LUTDescriptor[2] - 1
        values = apply_voi_lut(np.rint(values).astype(np.int64), scan)
    elif scan.get("WindowWidth") and scan.get("WindowCenter") is not None:
        ends = apply_voi_lut(np.array([-np.inf, np.inf]), scan)  # pydicom's range depends on the file
        values = apply_voi_lut(values, scan)
    else:
        lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
        ends = np.sort(apply_modality_lut(np.array([lowest, lowest + 2**scan.BitsStored - 1]), scan))
        if scan.BitsStored > 8 and np.ptp(values) < np.ptp(ends) / 4:
            ends = window_for(float(values.min()), float(values.max()))
    black, white = map(float, ends)
    if scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE":
        black, white = white, black
    return np.rint((values - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


def _parse(data: bytes) -> pydicom.FileDataset:
    _check_inflation(data)
    scan = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in scan.file_meta:
        implicit, _ = scan.original_encoding
        scan.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return scan


def _check_inflation(data: bytes) -> None:
    """pydicom inflates a deflated file whole, however large it grows."""
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        rest = data[144 + int.from_bytes(data[140:144], "little") :]  # past the file's meta information
        for _ in range(_MOST_INFLATED // 2**24):
            if len(inflater.decompress(rest, 2**24)) < 2**24:
                return
            rest = inflater.unconsumed_tail
        raise Unreadable("is DICOM that unpacks to more than 1 GB")


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except Exception:  # pydicom's own words are left out, since they may quote the header
        raise Unreadable("is damaged DICOM, or cut short") from None
