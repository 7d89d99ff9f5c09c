"""How fields are pickled: by their scalars, which `pickled_trees.py` stores with their values."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from typing import Any

from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.pickling import Reduced, added_attributes, rebuilds, reduced
from taichi_lite._storage import pickled_trees
from taichi_lite._storage.bitpacked import BitpackedFields
from taichi_lite._storage.field import (
    ComponentField,
    GridField,
    MatrixField,
    ScalarField,
    field_of,
)
from taichi_lite._storage.fields_builder import FieldsBuilder, SNodeTree
from taichi_lite._storage.scalar import Element, Scalar, Word
from taichi_lite._storage.snode import QuantArray, SNode, root
from taichi_lite._storage.struct_field import StructField
from taichi_lite._storage.tree import Tree

_OWN_ATTRIBUTES = ("dtype", "ndim", "n", "m")


def _reduce_element(element: Element) -> Reduced:
    if all(scalar.leaf and scalar.leaf._tree.is_sealed for scalar in element):
        refuse_derivatives("pickle or copy.deepcopy()", field_of(element))
    return reduced("element", list(element), element.shape, element.name)


def _reduce_field(field: GridField) -> Reduced:
    # The views of its components are stored too, so that `get_scalar_field` gives those again.
    views = dict(field._component_fields) if isinstance(field, MatrixField) else {}
    attributes = added_attributes(field, _OWN_ATTRIBUTES)
    return reduced("field", field._components, views, attributes=attributes)


@rebuilds("field")
def _rebuild_field(element: Element, views: dict[int, ScalarField]) -> GridField:
    field = field_of(element)
    if isinstance(field, MatrixField):
        field._component_fields = views
    return field


def _reduce_component(field: ComponentField) -> Reduced:
    attributes = added_attributes(field, _OWN_ATTRIBUTES)
    return reduced("component", field._whole._components, field._component, attributes=attributes)


@rebuilds("component")
def _rebuild_component(element: Element, component: int) -> ComponentField:
    return ComponentField(field_of(element), component)


def _reduce_struct_field(field: StructField) -> Reduced:
    attributes = added_attributes(field, ("field_dict", *field.field_dict))
    return reduced("struct field", *field._struct_members(), attributes=attributes)


@rebuilds("bitpacked fields")
def _rebuild_bitpacked(word: Word) -> BitpackedFields:
    fields = BitpackedFields(word.dtype.bits)
    fields._word = word
    return fields


def _reduce_builder(builder: FieldsBuilder) -> Reduced:
    trees = [tree for tree in builder._every_tree.members() if tree._end is None]
    return reduced("fields builder", trees, builder.finalized)


@rebuilds("fields builder")
def _rebuild_builder(trees: list[Tree], finalized: bool) -> FieldsBuilder:
    builder = FieldsBuilder()
    builder._trees, builder.finalized = [] if finalized else trees, finalized
    for tree in trees:
        builder._every_tree.add(tree)
    return builder


def register() -> None:
    """Teaches `pickle` and `copy` the classes of fields, and of all that those consist of."""
    reducers: dict[type, Callable[[Any], Reduced]] = {
        Tree: pickled_trees.reduce_tree,
        SNode: pickled_trees.reduce_node,
        QuantArray: pickled_trees.reduce_node,
        Scalar: pickled_trees.reduce_scalar,
        Word: pickled_trees.reduce_word,
        Element: _reduce_element,
        ScalarField: _reduce_field,
        MatrixField: _reduce_field,
        ComponentField: _reduce_component,
        StructField: _reduce_struct_field,
        BitpackedFields: lambda fields: reduced("bitpacked fields", fields._word),
        FieldsBuilder: _reduce_builder,
        SNodeTree: lambda finalized: reduced("finalized trees", finalized._trees),
        type(root): lambda _: reduced("root"),
    }
    for kind, reducer in reducers.items():
        copyreg.pickle(kind, reducer)
    rebuilds("element")(Element)
    rebuilds("struct field")(StructField)
    rebuilds("finalized trees")(SNodeTree)
    rebuilds("root")(lambda: root)
