"""Month names and postcode shapes, as lower-case fragments for regular expressions, and the supported years."""

MONTH_NAMES = tuple("january february march april may june july august september october november december".split())
MONTH_ABBREVIATIONS = tuple(name[:3] for name in MONTH_NAMES)
MONTH_PREFIX = f"(?:{'|'.join(MONTH_ABBREVIATIONS)})"
MONTH_SUFFIX = "(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"  # What may follow `MONTH_PREFIX`.

UK_OUTWARD_CODE = r"[a-z]{1,2}\d[a-z\d]?"  # The "ec2a" of "ec2a 4ne".
UK_INWARD_CODE = r"\d[a-z]{2}"

# The limits of one booking, whether it is parsed from a mail or loaded from the store.
MIN_YEAR = 2000
MAX_YEAR = 2099
