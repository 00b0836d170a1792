"""Answers an operator's questions through `decide`: now, or by playing drains in virtual time. No I/O."""
