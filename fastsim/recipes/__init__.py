"""What a user asks for: settings, priors, designs, and inputs of their own."""
