"""What an owner writes down before a reply leaves."""
