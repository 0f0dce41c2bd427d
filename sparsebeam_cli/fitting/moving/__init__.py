"""Sources on an object that moves: found, parted and measured in the time domain."""
