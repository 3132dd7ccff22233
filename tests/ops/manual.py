from tests.support.docs import blocks


def example(words, language="sh"):
    """The one block of the deployment page that holds these words."""
    (block,) = (block for block in blocks("docs/deployment.md", language) if words in block)
    return block
