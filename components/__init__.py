"""Reusable Streamlit pieces."""
