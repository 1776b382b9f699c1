"""Extraction of an advert's attributes (pay, IR35 status, clearance, workplace and skills) from its text."""
