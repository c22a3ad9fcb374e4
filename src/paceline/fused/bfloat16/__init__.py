"""The dense layers and convolutions again, with products in bfloat16 on Intel's matrix unit (AMX)."""
