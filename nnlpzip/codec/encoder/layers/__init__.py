"""Scales, transforms and codes the layers of a stack."""
