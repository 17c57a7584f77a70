# Clean and OOD data only.
{}
