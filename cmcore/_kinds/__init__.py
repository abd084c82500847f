"""The kinds of count, each with its public class and all that is particular to it."""
