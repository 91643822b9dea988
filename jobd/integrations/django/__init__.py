"""Add `jobd.integrations.django` to INSTALLED_APPS, and a dispatch inside `atomic()` waits for the commit."""
