"""Secondary distances, which rescale or replace a metric so that hubs lose their advantage."""
