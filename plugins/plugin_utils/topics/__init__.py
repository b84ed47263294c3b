"""One module per topic of the site model. `model` says what a topic is."""
