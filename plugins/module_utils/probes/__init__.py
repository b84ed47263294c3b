"""What the module ``doctor`` looks at on a host, a file per subject. A probe only reads, and doesn't judge.

It takes a `survey.Survey` and returns JSON data, with a digest in place of any text that could be a secret.
"""
