"""What is done with a table once it is read: inspecting it, matching its labels, writing it."""
