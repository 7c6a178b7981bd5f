"""The rules for what maps to the NPU: ours, NXP's by SDK version, and TFLite's own."""

from neutronkit.targets.rules.book import RuleBook as RuleBook
from neutronkit.targets.rules.book import load_problems as load_problems
from neutronkit.targets.rules.book import rule_book as rule_book
from neutronkit.targets.rules.islands import table_islands as table_islands
from neutronkit.targets.rules.rule import Reason as Reason
from neutronkit.targets.rules.rule import Rule as Rule
from neutronkit.targets.rules.rule import Unmappable as Unmappable
