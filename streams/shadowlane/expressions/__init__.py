"""The one expression language: of rules, transition conditions, equivalence, importance and case assertions."""
