"""Audits: what a few verified rows, drawn at random, prove of a model and of its labels."""

from transts_jax.api.auditing.assessment import Assessment, Estimate
from transts_jax.api.auditing.audits import Audit, audit
from transts_jax.api.auditing.plans import Plan, load_plan, plan_checks

__all__ = ["Assessment", "Audit", "Estimate", "Plan", "audit", "load_plan", "plan_checks"]
