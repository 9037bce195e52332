"""One person's side of the review's API, and the truth about the planted mark."""

import io

import numpy as np
from PIL import Image

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.service import newest_extraction
from tests.support.clients import client_of, run_jobs


class Reviewing:
    def __init__(self, user=None, project_id=1):
        self.user, self.client = user, client_of(user)
        self.pages, self.api = f"/projects/{project_id}", f"/api/projects/{project_id}"

    def get(self, path, **params):
        return self.client.get(self.api + path, params=params).raise_for_status().json()

    def post(self, path, **body):
        return self.client.post(self.api + path, json=body)

    def page(self, path):
        return self.client.get(self.pages + path).raise_for_status().text

    def concepts(self):
        return self.get("/review")["concepts"]

    def concept(self, concept_id):
        return next(concept for concept in self.concepts() if concept["id"] == concept_id)

    def rate(self, concept_id, answer, **more):
        return self.post(f"/concepts/{concept_id}/ratings", answer=answer, **more).raise_for_status().json()

    def make(self, path, **body):
        """Starts a split, merge or search, runs it, and gives what it made."""
        job_id = self.post(path, **body).raise_for_status().json()["job_id"]
        run_jobs()
        return self.get(f"/made/{job_id}")

    def extract(self, **body):
        started = self.post("/extractions", **body).raise_for_status().json()
        run_jobs()
        return started

    def picture(self, address):
        return np.asarray(Image.open(io.BytesIO(self.client.get(address).raise_for_status().content)))

    def region(self, concept, image_id):
        return self.picture(f"{concept['masks']}/{image_id}") == concept["value"]

    def images(self, **wanted):
        found, after = [], 0
        while after is not None:
            page = self.get("/images", after=after, **wanted)
            found, after = found + page["images"], page["next"]
        return found

    def training(self, **wanted):
        return [image for image in self.images(**wanted) if image["split"] == "train"]

    def mark(self, image_id):
        """The planted mark is the only red in the drawn parts."""
        picture = self.picture(f"{self.pages}/images/{image_id}/picture").astype(int)
        return picture[..., 0] - picture[..., 1] > 50

    def strokes_on_mark(self, image_id):
        mark = self.mark(image_id)
        places = (np.argwhere(mark)[:, ::-1] + 0.5) / len(mark)
        return [{"image_id": image_id, "points": [place], "radius": 0.01} for place in places.tolist()]

    def point_at_mark(self):
        strokes = [s for image in self.training(label=0)[:3] for s in self.strokes_on_mark(image["id"])]
        search = self.make("/searches", strokes=strokes)
        return self.concept(self.make(f"/searches/{search['mask_set_id']}/concept")["concept_ids"][0])


def largest(person):
    """The concept that covers the most of its first example."""
    regions = [concept for concept in person.concepts() if concept["kind"] == "region"]
    return max(regions, key=lambda c: person.region(c, c["examples"][0]["image_id"]).sum())


def idle_student():
    """It has learnt nothing, so its concepts are its teacher's."""
    with transaction() as db:
        teacher = db.get(Project, 1).teacher
        student = Model(
            project_id=1, parent_id=teacher.id, spec=teacher.spec, sha256="", weights_key=teacher.weights_key
        )
        db.add(student)
    return student


def current_decisions():
    with transaction() as db:
        made = decisions(db, newest_extraction(db, db.get(Project, 1)))
    return {decision.concept_id: decision for decision in made}
