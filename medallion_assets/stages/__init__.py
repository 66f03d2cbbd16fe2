"""The code that writes: Bronze, Silver, Gold and reports. Private."""
