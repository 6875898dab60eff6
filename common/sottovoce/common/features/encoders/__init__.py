"""Which sentence encoder a federation means. Only an owner runs one."""
