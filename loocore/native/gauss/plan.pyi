from enum import IntEnum

class Setting(IntEnum):
    AS_PLANNED = 0
    OFF = 1
    FORCED = 2

def route_names() -> list[str]: ...
