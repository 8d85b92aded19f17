"""Tells from a video file's structure whether it was cut off.

FFmpeg decodes a cut-off file without complaint, and estimates the length of several formats from what is left.
"""

import mmap
from pathlib import Path

_BLANK_END_BYTES = 4096
_MATROSKA = bytes.fromhex("1a45dfa3")
_ASF, _ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_START_CODE, _PACK, _PROGRAM_END, _PADDING, _PACK_BYTES = b"\0\0\1", 0xBA, 0xB9, 0xBE, 2048
_SYNC, _PACKET_BYTES = 0x47, 188


def ends_early(path: Path) -> bool:
    """Tell whether an MP4, MOV, AVI, Matroska, WebM, WMV or MPEG file stops before its structure says that it should.

    The format is recognised by its content. A file that states no length passes if cut exactly between two frames.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_blank = not any(data[-_BLANK_END_BYTES:])  # zeros that an unfinished copy left in the file
        if data[:4] == b"RIFF":
            return _avi_ends_early(data)
        if data[:4] == _MATROSKA:
            return is_blank or _matroska_ends_early(data)
        if data[:8] == _ASF:
            stated_at = data.find(_ASF_FILE_PROPERTIES) + 40
            stated = int.from_bytes(data[stated_at : stated_at + 8], "little")
            return len(data) < stated or not any(data[-4 * _BLANK_END_BYTES :])  # its packets are padded with zeros
        if data[:4] == _START_CODE + bytes([_PACK]):
            return is_blank or _program_stream_ends_early(data)
        for prefix in (0, 4):  # camcorders put a time stamp before each packet
            if data[prefix : 4 * _PACKET_BYTES : _PACKET_BYTES + prefix] == bytes([_SYNC] * 4):
                return _transport_stream_ends_early(data, prefix)
        return _mp4_ends_early(data)


def _avi_ends_early(data: mmap.mmap) -> bool:
    """Tell whether an AVI's RIFF chunks state more bytes than the file has. One written to a pipe states no size."""
    end = 0
    while data[end : end + 4] == b"RIFF" and data[end + 4 : end + 8] != b"\xff" * 4:
        end += 8 + int.from_bytes(data[end + 4 : end + 8], "little")
    return end > len(data)


def _mp4_ends_early(data: mmap.mmap) -> bool:
    """Tell from the stated sizes of its boxes whether an MP4 or MOV is cut off. Some cameras append other data."""
    end, kind = 0, b""
    while end + 8 <= len(data):
        size, kind = int.from_bytes(data[end : end + 4]), data[end + 4 : end + 8]
        size = int.from_bytes(data[end + 8 : end + 16]) if size == 1 else size
        if size < 8:
            return False
        end += size
    return kind == b"moof" or (end > len(data) and kind in (b"mdat", b"moov"))


def _matroska_ends_early(data: mmap.mmap) -> bool:
    """Tell whether a Matroska file's EBML elements state more bytes than the file has.

    A live recording states no size for its outer elements, so the elements inside those are checked instead.
    """
    end = 0
    while end < len(data) and data[end]:
        size_at = end + 9 - data[end].bit_length()  # a number's first set bit says how many bytes it takes
        if size_at >= len(data):
            return True
        count = 9 - data[size_at].bit_length()
        unknown = (1 << 7 * count) - 1
        size = int.from_bytes(data[size_at : size_at + count]) & unknown
        if data[end : end + 4] == bytes.fromhex("18538067") and size != unknown:  # the segment holds all the rest
            return size_at + count + size > len(data)
        end = size_at + count + (0 if size == unknown else size)
    return end > len(data)


def _program_stream_ends_early(data: mmap.mmap) -> bool:
    """Tell whether an MPEG program stream is cut off. A whole one ends in an end code, padding or a short pack."""
    end, kind = data.rfind(_START_CODE + bytes([_PACK])), _PACK
    while data[end : end + 3] == _START_CODE and end + 4 <= len(data):
        kind, fields = data[end + 3], data[end + 4 : end + 14].ljust(10, b"\0")
        if kind == _PROGRAM_END:
            return False
        pack_header = 14 + (fields[9] & 7) if fields[0] >> 6 else 12  # MPEG-2 or MPEG-1
        end += pack_header if kind == _PACK else 6 + int.from_bytes(fields[:2])
    return end > len(data) or (kind != _PADDING and len(data) % _PACK_BYTES == 0)


def _transport_stream_ends_early(data: mmap.mmap, prefix: int) -> bool:
    """Tell whether an MPEG transport stream ends in the middle of a packet, or in the middle of a frame."""
    step = _PACKET_BYTES + prefix
    if len(data) % step or data[-_PACKET_BYTES] != _SYNC:
        return True
    stream, payload = None, b""
    for start in range(len(data) - _PACKET_BYTES, max(len(data) - 2**22, -1), -step):
        packet = data[start : start + _PACKET_BYTES]
        packet_stream, is_stuffed = int.from_bytes(packet[1:3]) & 0x1FFF, packet[3] & 0x20
        if stream is None:
            # A frame's last packet is filled up with stuffing, unless the frame happens to fit exactly.
            if is_stuffed and not packet[1] & 0x40:
                return False
            stream = packet_stream
        if packet_stream == stream:
            payload = packet[5 + packet[4] if is_stuffed else 4 :] + payload
            if packet[1] & 0x40:  # the frame's first packet, which states its length unless it is video
                stated = int.from_bytes(payload[4:6])
                return payload[:3] == _START_CODE and (len(payload) < 6 + stated or not stated)
            if stream == 0x1FFF:  # null packets fill up a whole file
                return False
    return False
