"""What has been admitted: entries, counters, expiry and the stored format. No I/O."""
