"""State tokens: a specialist network's hidden state reaches the model beside its text answer."""
