import pytest

from fastsim import InputError
from fastsim.observations.files import naming, read_table


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    with naming("t.csv"):
        table = read_table(tmp_path / "t.csv")
        return {column.heading: table.whole(column).tolist() for column in table.columns}


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n3,4e-1\n",
        '\ufeff"a","b"\r\n"1.5","-2"\r\n"3","4e-1"',
        "a;b\n1,5;-2\n3;0,4\n",
        'a,b\n"1,5",-2\n3,"0,4"\n',
        "a b\n1,5 -2\n3 0,4\n",
        "| a | b |\n|---|---|\n| 1.5 | -2 |\n| 3 | 0.4 |\n",
        "a\tb\n1.5\t-2\n3\t.4\n",
        "# run 7\n# a  b\n  1.5  \u22122 # first\n\n3 0.4\n",
        "Models, as of 2027\n\na, b\n1.5, -2\n,\n3, 0.4\n",
        "Run 7\na b\n1.5 -2\n3 0.4\n",
        ",a,b,\n0,1.5,-2,\n1,3,0.4,\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == {"a": [1.5, 3], "b": [-2, 0.4]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,x\n5,6\n", "line 3: b needs a number, and has 'x'"),
        ("a,b\n1,\n3,4\n5,6\n", "line 2: b needs a number, and has nothing"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("a,b\n1\n3,4\n6,7\n", "line 2"),
        ("a,b\n#DIV/0!,2\n3,4\n6,7\n", "line 2"),
        ("a,b\n1,2\n3,inf\n6,7\n", "line 3"),
        ("a b\n1 2 // night\n3 4\n5 6\n", "line 2: most rows have 2 columns, and this one has 4; start a note"),
        ("1 2 // first\n3 4\n5 6\n", "line 1: .* has 4"),
        ("a b\n1.5 2\n3   \n5 6\n", "line 3: .* has 1"),
        ("a b\n1.5 950.5\n2.5 1,113.8\n3.5 2.5\n", "line 3: b .*'1,113.8'; write it without a thousands"),
        ("a b\n1.5 6,113.8\n2.5 1,113.8\n3.5 2,000.5\n", "line 2: b .* thousands"),
        ("a\tb\n1.5\t950.5\n2.5\t1,113\n", "line 3: b .* thousands"),
        ("a\tb\n1\t950\n2\t1,113\n", "line 3: the comma in '1,113' may be a thousands"),
        ('a,b\n1.5,950.5\n2.5,"1,113.8"\n', "line 3: b .* thousands"),
        ("a,b\n1.5,950.5\n2.5,1,113.8\n3.5,2\n", "line 3: .* thousands"),
        ("a;b\n1,5;950,5\n2,5;1.113,8\n", "line 3: b .*'1.113,8'.* thousands"),
        ("a;b\n1,5;950,5\n2,5;1 113,8\n", "line 3: b .* thousands"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
