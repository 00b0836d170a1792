"""The HTTP side: AdmissionReview in, AdmissionReview out, TLS, probes. Nothing is decided here."""
