"""`POST /v1/decide`: says what to execute for one event, and accounts for every call that it answered."""
