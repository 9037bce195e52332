"""A worker whose concepts are sets of tiles, for tests that take hundreds of steps.

Only the model is left out: the jobs, the records and the rules for replacing concepts are the real ones.
"""

from itertools import count
from types import SimpleNamespace

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from conceptloop.app.review import shaping
from conceptloop.app.review.records import Concept, Extraction, MaskSet
from conceptloop.concepts.findings import Effect, Finding
from conceptloop.errors import Refusal
from conceptloop.worker import concepts as making
from conceptloop.worker.jobs import extract, masks, merge, split

TILES = 4  # of an extracted concept


def finding(effect=0.5, **more):
    plain = {"importance": 0.5, "relevance": 0.5, "share": [1.0, 0.0], "area": 0.1, "surrounds": None}
    return Finding(effect=Effect(effect, "add", 0, 24), examples=[], **plain | more)


class StandIn:
    def __init__(self, patch):
        self.tiles = {}  # by concept id
        self._unused = count()
        patch.setattr(extract, "run", self._extract)
        patch.setattr(split, "run", self._split)
        patch.setattr(merge, "run", self._merge)
        patch.setattr(masks, "run", self._masks)

    def _new_tiles(self):
        return {next(self._unused) for _ in range(TILES)}

    def _add(self, db, mask_set, regions, seen=None):
        project, extraction = db.get(Project, 1), db.get(Extraction, mask_set.extraction_id)
        bench = SimpleNamespace(project=project, extraction=extraction)
        made = making.new_concepts(
            bench, mask_set, [], {value: finding() for value, _ in enumerate(regions, 1)}
        )
        if seen is not None:
            shaping.make_way(db, project, mask_set, made, seen)
        making.add_concepts(db, bench, mask_set, made)
        self.tiles |= {concept.id: frozenset(region) for concept, region in zip(made, regions, strict=True)}
        return {"mask_set_id": mask_set.id, "concept_ids": [concept.id for concept in made]}

    def _extract(self, job, extraction_id, **_):
        with job.finish() as db:
            self._add(db, MaskSet.new(extraction_id, "extract", []), [self._new_tiles() for _ in range(3)])
            db.get(Extraction, extraction_id).ready = True

    def _split(self, job, concept_id):
        tiles = sorted(self.tiles[concept_id])
        if len(tiles) < 2:
            raise Refusal("It looks the same everywhere.")
        with job.finish() as db:
            mask_set = MaskSet.new(db.get(Concept, concept_id).extraction_id, "split", [concept_id])
            job.result = self._add(db, mask_set, [tiles[::2], tiles[1::2]], 0)

    def _merge(self, job, concept_ids, keep=None, seen=0):
        with job.finish() as db:
            mask_set = MaskSet.merging(db.get(Concept, concept_ids[0]).extraction_id, concept_ids, keep)
            job.result = self._add(db, mask_set, [set().union(*map(self.tiles.get, concept_ids))], seen)

    def _masks(self, job, **_):
        with job.finish():
            job.result = {}

    def point(self, extraction_id):
        with transaction() as db:
            return self._add(db, MaskSet.new(extraction_id, "point", []), [self._new_tiles()], 0)[
                "concept_ids"
            ][0]
