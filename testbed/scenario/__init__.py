"""The scenario and policy file formats. Every quantity here is in production units."""
