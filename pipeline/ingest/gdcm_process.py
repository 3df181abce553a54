"""Run as a script: writes the decoded pixels of the DICOM file that it is given to stdout."""

import sys

if __name__ == "__main__":
    import gdcm

    reader = gdcm.ImageReader()
    reader.SetFileName(sys.argv[1])
    if not reader.Read():
        sys.exit(1)
    sys.stdout.buffer.write(reader.GetImage().GetBuffer().encode("utf-8", "surrogateescape"))
