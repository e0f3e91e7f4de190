"""Export of subreddit vectors, as an array or in word2vec format."""

from pathlib import Path

from subatlas.arrays import Floats
from subatlas.choices import MethodName
from subatlas.export.compression import get_format_suffix, open_output
from subatlas.query.atlas import Atlas
from subatlas_loaders.common.progress import report_step


def get_named_vectors(atlas: Atlas, method: MethodName) -> tuple[list[str], Floats]:
    """Return the names of the exportable subreddits that `method` embeds, and their vectors.

    The vectors have unit length and the shape (len(names), dimensions).
    """
    embedding = atlas.embeddings.get_embedding(method)
    subreddit_indices = embedding.embedded_subreddits[
        ~atlas.visibility.absent_mask[embedding.embedded_subreddits]
    ]
    return atlas.snapshot.subreddits.get_names(subreddit_indices), embedding.get_vectors(
        subreddit_indices
    )


def write_word2vec(atlas: Atlas, method: MethodName, output_path: Path) -> None:
    """Write the vectors of `method` in word2vec format: binary for a `.bin` file, or else text."""
    names, vectors = get_named_vectors(atlas, method)
    is_binary = get_format_suffix(output_path) == ".bin"
    with open_output(output_path, atlas.data_directory) as file, report_step("Writing vectors"):
        file.write(f"{len(names)} {vectors.shape[1]}\n".encode())
        for name, vector in zip(names, vectors.astype("<f4"), strict=True):
            # A space terminates the name in this format, so whitespace in a name becomes `_`.
            file.write("_".join(name.split()).encode() + b" ")
            if is_binary:
                file.write(vector.tobytes())
            else:
                file.write(" ".join(map(str, vector)).encode() + b"\n")
